"""Active preference learning: query selection, judges, the labelling page, and the storage of feedback rounds."""
