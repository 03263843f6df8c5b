"""The seven views, and the pages that open from them."""
