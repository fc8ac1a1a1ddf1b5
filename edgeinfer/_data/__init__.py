"""Users' pictures and arrays: those named by --input, and folders of samples."""
