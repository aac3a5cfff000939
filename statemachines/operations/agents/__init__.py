"""The programs that work and review, behind one interface. Nothing here knows of tasks or cycles."""
