"""Our views in Kibana: what they show, their saved form, links to them, and loading them."""
