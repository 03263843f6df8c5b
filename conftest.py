pytest_plugins = ["tests.support.control_plane"]
