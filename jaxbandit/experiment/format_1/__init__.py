"""Opening the files of release 0.1.0. Nothing else in the package knows how they differ."""
