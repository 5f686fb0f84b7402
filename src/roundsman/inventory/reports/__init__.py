"""The HTML reports of inventory runs."""
