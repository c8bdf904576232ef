"""What users hold: agents and workflows that make a default hub when given none."""
