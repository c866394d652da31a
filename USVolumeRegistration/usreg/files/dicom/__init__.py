"""DICOM. Geometry comes from pydicom, since ITK puts 1 mm in place of what it cannot find."""
