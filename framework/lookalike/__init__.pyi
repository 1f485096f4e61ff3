from .boxes import Box as Box
from .boxes import overlaps as overlaps
from .boxes import suppress as suppress
from .errors import LookalikeError as LookalikeError
from .hits import Hit as Hit
from .hits import Hits as Hits
