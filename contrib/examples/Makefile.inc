EXTRA_DIST += contrib/install-dependencies
