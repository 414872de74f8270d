"""The user's own methods: commands, Python objects, card files and plugins."""
