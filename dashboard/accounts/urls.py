from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from dashboard.accounts import project_pages, views

urlpatterns = [
    path("", views.home, name="home"),
    path("sign-in/", LoginView.as_view(template_name="accounts/sign_in.html"), name="sign-in"),
    path("sign-in/<str:secret>/", views.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("p/<id:project>/settings/", project_pages.general, name="settings"),
]
