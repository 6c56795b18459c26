"""From a sensor file to columns of numbers: text, layout, cells, then values. pandas loads on first use."""
