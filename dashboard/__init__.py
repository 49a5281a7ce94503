"""Who is asking: settings, the command line, and every door into Transom."""
