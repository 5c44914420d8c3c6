"""A folder for `sys.path`, through which child processes inherit `install()`."""
