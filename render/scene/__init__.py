"""From the tables to instances, and from those to what each view draws."""
