from .base import Display as Display
from .manhattan import ManhattanDisplay as ManhattanDisplay
from .qq import QQDisplay as QQDisplay
from .report import Section as Section
from .report import Table as Table
from .report import render_report as render_report
