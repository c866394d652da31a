"""The four experiments of Røise (2020), with splits by patient and errors in millimetres."""
