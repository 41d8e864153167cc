"""Built-in jobs. Each module is an ordinary job file: copy one to start your own."""
