"""Where input comes from: files, tables and mail servers."""
