"""The pages. They are rendered here, and load nothing from another host."""
