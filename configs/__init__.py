"""The shipped configs. Each `get_config` returns an ml-collections ConfigDict."""
