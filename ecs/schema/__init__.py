"""What a component is: its fields, their types and limits, and the assets that they can hold."""
