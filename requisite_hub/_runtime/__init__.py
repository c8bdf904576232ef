"""What any layer needs from the process: the loop, threads, deadlines, files, redaction, sealing and plug-ins."""
