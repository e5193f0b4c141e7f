"""Files: sequences, tables, members of .qza archives, and models."""
