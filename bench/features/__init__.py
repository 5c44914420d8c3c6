"""Times what is not an operator: assembling, loading, files, the REPL and calls."""
