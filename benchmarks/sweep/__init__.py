"""Time and memory of everything public, on inputs of many shapes and kinds."""
