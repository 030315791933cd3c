"""`ding-trex report`: summarise finished runs as a table, `results.json` and `report.html`."""
