from django.urls import include, path

from dashboard.postmortems.views import compare, edits, pages

_OF_A_RUN = [
    path("replay/", pages.start_replay, name="replay"),
    path("replay/steps/", pages.replay_steps, name="replay-steps"),
    path("compare/", compare.compare, name="compare"),
    path("report/", pages.report, name="report"),
    path("verdict/", edits.give_verdict, name="verdict"),
    path("post-mortem/", pages.post_mortem, name="post-mortem"),
    path("post-mortem/history/", pages.history, name="post-mortem-history"),
    path("post-mortem/start/", edits.start, name="post-mortem-start"),
    path("post-mortem/delete/", edits.delete, name="post-mortem-delete"),
    path("post-mortem/write/", edits.write, name="post-mortem-write"),
    path("post-mortem/comments/", edits.comment, name="comments"),
    path("post-mortem/comments/<int:number>/remove/", edits.remove_comment, name="comment-remove"),
    path("post-mortem/actions/", edits.add_action, name="actions"),
    path("post-mortem/actions/<int:number>/", edits.change_action, name="action"),
    path("post-mortem/actions/<int:number>/remove/", edits.remove_action, name="action-remove"),
]

urlpatterns = [
    path("post-mortems/", pages.post_mortems, name="post-mortems"),
    path("runs/<id:run_id>/", include(_OF_A_RUN)),
]
