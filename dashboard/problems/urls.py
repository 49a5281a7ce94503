from django.urls import path

from dashboard.problems import usual, views

urlpatterns = [
    path("problems/", views.problems_page, name="problems"),
    path("problems/<id:problem_id>/", views.problem_page, name="problem"),
    path("problems/<id:problem_id>/state/", views.change_state, name="problem-state"),
    path("usual/normal/", usual.accept, name="usual-normal"),
    path("usual/restart/", usual.restart, name="usual-restart"),
    path("usual/learning/", usual.switch_learning, name="usual-learning"),
]
