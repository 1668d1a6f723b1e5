"""What a server offers: tools, resources and prompts."""
