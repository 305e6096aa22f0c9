"""Only says that this name belongs to the vendor's other PyPTO."""

from .other_pypto import OtherPyptoImportError, refusal

raise refusal("frontend", OtherPyptoImportError)
