from .case_control import HubStudy as HubStudy
from .case_control import make_case_control as make_case_control
from .case_control import make_marginal_epistasis as make_marginal_epistasis
from .coordinated import make_coordinated_epistasis as make_coordinated_epistasis
from .yeast import fetch_yeast as fetch_yeast
