"""The view of each kind of result. A kind that is not in the table is shown as its fields."""

from jbea.analysis.benchmark.result import Benchmark
from jbea.analysis.density.check import TargetCheck
from jbea.analysis.ergodicity.verdict import Ergodicity
from jbea.analysis.exponents.lyapunov import LyapunovExponent
from jbea.analysis.hitting.hitting_time import HittingTime
from jbea.analysis.mixing.bound import Mixing
from jbea.analysis.rate.rate import Rate
from jbea.analysis.runtime.runtime import Runtime
from jbea.analysis.sensitivity.comparison import Comparison
from jbea.analysis.sensitivity.gradient import Gradient
from jbea.analysis.sensitivity.sweep import Sweep
from jbea.analysis.sensitivity.tune import Tuning
from jbea.engine.run import Run
from jbea.inference.fitting.result import Fit
from jbea.inference.minimizing.minimize import Minimum
from jbea.inference.sampling.result import Sample
from jbea.report.layout import View
from jbea.report.questions.benchmark import BenchmarkView
from jbea.report.questions.chains import MixingView, RunView, TargetCheckView
from jbea.report.questions.ergodicity import PANELS, VerdictView
from jbea.report.questions.fields import FieldsView
from jbea.report.questions.fit import FitView
from jbea.report.questions.paths import ExponentView, HittingView
from jbea.report.questions.sample import SampleView
from jbea.report.questions.strategies import MinimumView, RateView, RuntimeView
from jbea.report.questions.studies import ComparisonView, GradientView, TuningView
from jbea.report.questions.sweep import SweepView
from jbea.results import PyTree, Result

VIEWS: dict[type[Result], type[View[PyTree]]] = {
    Rate: RateView,
    Runtime: RuntimeView,
    Benchmark: BenchmarkView,
    Minimum: MinimumView,
    Run: RunView,
    LyapunovExponent: ExponentView,
    HittingTime: HittingView,
    Mixing: MixingView,
    TargetCheck: TargetCheckView,
    Ergodicity: VerdictView,
    **PANELS,
    Gradient: GradientView,
    Tuning: TuningView,
    Comparison: ComparisonView,
    Sweep: SweepView,
    Fit: FitView,
    Sample: SampleView,
}


def view_of(result: Result) -> View[PyTree]:
    views = (view for kind, view in VIEWS.items() if isinstance(result, kind))
    return next(views, FieldsView)(result)
