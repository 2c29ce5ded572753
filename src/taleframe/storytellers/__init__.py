"""The trainable models: their interface, their model folders, and one folder for each."""
