from .module import render_module as render_module
from .result import Result as Result
from .result import output_folder as output_folder
from .result import write_files as write_files
