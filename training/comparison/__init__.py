"""New weights beside the shipped ones, through the whole pipeline, on patients that were held out."""
