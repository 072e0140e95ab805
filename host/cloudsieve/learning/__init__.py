"""The models that fly. Only training needs torch."""
