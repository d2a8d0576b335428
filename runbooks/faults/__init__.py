"""The fault of each page in the folder above, under that page's name, and the code that faults share."""
