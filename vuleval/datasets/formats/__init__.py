"""Reads the datasets that others have published.

The content tells a file's form. Archives are read in place, but a packed parquet file or database is first copied to
the temporary folder. A CWE on a safe row describes its commit, and is not one of the function's `types`. A
function's id is a hash of the row's own id, or else of its commit and code, and repeated rows are kept. An import
stops if leaving out unreadable rows would lose a class. A pickle that holds anything but plain data is refused.
"""
