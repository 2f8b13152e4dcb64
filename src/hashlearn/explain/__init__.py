"""Looking inside a model: names, contributions, collisions, the report and exports."""
