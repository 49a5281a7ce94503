from django.urls import path

from dashboard.connecting import views

urlpatterns = [path("connect/<slug:framework>/", views.connect_page, name="connect")]
