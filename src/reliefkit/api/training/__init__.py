"""`train` and `score`: from the files that users have to packed sites, and from those to a model folder."""
