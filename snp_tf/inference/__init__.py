"""A trained model as functions that check their inputs. Python and the export share them."""
