"""The web application: settings, commands, the API and the pages."""
