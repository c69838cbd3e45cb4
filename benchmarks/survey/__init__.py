"""The cases of the suite `survey`, by subject, and the guarded clock that times them."""
