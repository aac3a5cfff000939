"""Reading a whole project again and again, for the board."""
