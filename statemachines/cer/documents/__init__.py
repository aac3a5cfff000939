"""What a controller writes, and the rules that concern one document alone."""
