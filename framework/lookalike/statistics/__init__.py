"""What windows in general look like, against which a query stands out."""
