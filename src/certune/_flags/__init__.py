"""One description of the options, from which come the flags, the configuration file and a report's command."""
