"""The task machine."""

from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, on
from statemachines.tasks import events as e
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.task import checking, gates, recording, reducers, reserving
from statemachines.tasks.task.gates import CONTRACT_HOLDS, GATES, SUCCESS

INIT, WORK, REVIEW, DONE, CANCELLED = TaskState

MAY_DISPATCH = (
    *CONTRACT_HOLDS,
    reserving.mode_allows,
    reserving.write_paths_sound,
    reserving.write_paths_ship,
    reserving.repair_has_feedback,
    reserving.qa_follows_repair,
    reserving.citations_intact,
)
MAY_WORK = (*MAY_DISPATCH, checking.baseline_taken, reserving.needs_met)
MAY_REVIEW = (
    *MAY_DISPATCH,
    reserving.work_ready,
    reserving.no_reviewer_in_flight,
    reserving.something_new,
    reserving.design_compared,
)
CERTIFIED = (
    *CONTRACT_HOLDS,
    recording.dispatch_fit,
    recording.dispatch_unused,
    recording.effort_observed,
    recording.names_current_source,
    recording.evidence_intact,
)
WORK_DONE = (
    *CERTIFIED,
    recording.stage_suits_mode,
    gates.dispatches_settled,
    gates.something_changed,
    gates.checks_pass,
    recording.results_delivered,
)
EDITS_HOLD = (
    *CONTRACT_HOLDS,
    recording.work_was_delivered,
    gates.work_evidence_intact,
    gates.dispatches_settled,
    gates.something_changed,
    gates.checks_pass,
)
REVIEWED = (
    *CERTIFIED,
    gates.work_current,
    reserving.design_compared,
    recording.reviewer_independent,
    recording.repeats_the_reviewer,
    recording.pass_earned,
    recording.pass_answers_flags,
    recording.impacts_stated,
)
MAY_WIDEN = (reserving.new_paths_sound, reserving.write_paths_ship)
MAY_REPIN = (gates.policy_unchanged, gates.settings_untouched)
MAY_REVISE = (*MAY_REPIN, recording.same_mode)

# fmt: off
TASK = Lifecycle[TaskState, Task, e.TaskEvent](
    "task", Task, initial=INIT, final=[DONE, CANCELLED], failures=[CANCELLED], transitions=[
    on(e.ReserveWork,    ANY,            WORK,      guards=MAY_WORK,     apply=reducers.add_attempt),
    on(e.ReserveSupport, INIT,           WORK,      guards=MAY_DISPATCH, apply=reducers.add_attempt),
    on(e.RecordWork,     WORK,           REVIEW,    guards=WORK_DONE,    apply=reducers.record_work),
    on(e.RecordEdits,    ANY,            REVIEW,    guards=EDITS_HOLD,   apply=reducers.record_edits),
    on(e.ReserveReview,  [WORK, REVIEW], REVIEW,    guards=MAY_REVIEW,   apply=reducers.add_attempt),
    on(e.RecordReview,   REVIEW,         REVIEW,    guards=REVIEWED,     apply=reducers.record_review),
    on(e.Close,          REVIEW,         DONE,      guards=[*GATES.values()]),
    on(e.RequestChanges, REVIEW,         WORK,      guards=REVIEWED,     apply=reducers.record_review),
    on(e.Revise,         REVIEW,         WORK,      guards=MAY_REVISE,   apply=reducers.revise),
    on(e.Cancel,         ANY,            CANCELLED, guards=[gates.dispatches_settled], apply=reducers.cancel),

    on(e.ReserveSupport, [WORK, REVIEW], None, guards=MAY_DISPATCH, apply=reducers.add_attempt),
    on(e.Track,          [WORK, REVIEW], None, apply=reducers.track),
    on(e.Revise,         [INIT, WORK],   None, guards=MAY_REVISE, apply=reducers.revise),
    on(e.ReportSuccess,  REVIEW, None, guards=[*SUCCESS, recording.report_evidence_intact], apply=reducers.file_report),
    on(e.ReportProblem,  ANY,    None, guards=[recording.report_evidence_intact], apply=reducers.file_report),
    on(e.Widen,          ANY,    None, guards=MAY_WIDEN, apply=reducers.widen),
    on(e.ExpectWorker,   ANY,    None, apply=reducers.expect_worker),
    on(e.StartCheck,     ANY,    None, guards=[recording.pinned_command_runs], apply=reducers.start_check),
    on(e.EndCheck,       ANY,    None, apply=reducers.end_check),
    on(e.TakeBaseline,   ANY,    None, guards=[checking.baseline_is_new], apply=reducers.take_baseline),
    on(e.SkipBaseline,   ANY,    None, apply=reducers.skip_baseline),
    on(e.Tolerate,       ANY,    None, apply=reducers.tolerate),
    on(e.Recount,        ANY,    None, apply=reducers.recount),
    on(e.FollowSettings, ANY,    None, apply=reducers.follow_settings),
    on(e.Compare,        ANY,    None, guards=CONTRACT_HOLDS, apply=reducers.compare),
    on(e.ImportReceipt,  ANY,    None, guards=[*CONTRACT_HOLDS, recording.receipt_valid],
       apply=reducers.import_receipt),
    on(e.Accept,         ANY,    None, guards=[*CONTRACT_HOLDS, recording.decision_current], apply=reducers.accept),
    on(e.Repin,          ANY,    None, guards=MAY_REPIN, apply=reducers.repin),
    on(e.TrackChild,     ANY,    None, apply=reducers.track_child),
    on(e.WaiveMerge,     ANY,    None, guards=[recording.merge_is_owed], apply=reducers.waive_merge),
    on(e.Checkpoint,     ANY,    None, apply=reducers.checkpoint),
])
# fmt: on
