"""What needs a whole reference: the records that may be wrong, and the taxa that the marker cannot tell apart.

`check.check_reference` is the place to start. The checks judge owners, as `reference.library` defines them: all the
records that have the same sequence and the same label are one owner, and get the same verdict.
"""
