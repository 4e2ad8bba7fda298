"""The readable forms of a data or code report, and the check of a folder that holds one."""
