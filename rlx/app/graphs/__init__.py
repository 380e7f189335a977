"""The commands and reports of decision graphs."""
